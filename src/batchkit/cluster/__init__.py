"""What the scheduler and the workers share: heartbeats, logs and health. Nothing here imports Celery."""
