"""The Celery worker. Celery's own tools find its app as `celery -A batchkit_worker`."""

from batchkit_worker.tasks import app

__all__ = ["app"]
