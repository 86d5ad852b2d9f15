"""What happens around a call to a tool, a model or a service."""
