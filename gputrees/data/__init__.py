"""From tables to numbers: schema, targets, weights and bins."""
