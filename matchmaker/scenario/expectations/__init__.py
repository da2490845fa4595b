"""`[[expect]]`: `model` is what a scenario asks, and `checking` judges a run by it."""
