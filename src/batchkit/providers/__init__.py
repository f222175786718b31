"""What batchkit knows of each provider: its models, prices, wire formats and batch API."""
