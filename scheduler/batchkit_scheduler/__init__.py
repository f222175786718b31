"""The service that finds due steps and queues them."""
