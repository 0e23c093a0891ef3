"""What the integrations share: serving a model's layers, and finding those that are missed."""
