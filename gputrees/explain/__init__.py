"""Shows what a fitted model has learned."""
