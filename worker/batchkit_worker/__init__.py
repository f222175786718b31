"""The Celery app that runs steps."""
