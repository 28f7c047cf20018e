"""What every kind of model has, and how it is stored."""
