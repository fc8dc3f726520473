"""What runs where requests come in: options, the response note and metrics."""
