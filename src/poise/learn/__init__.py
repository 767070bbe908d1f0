"""Learned controllers and the stages that train them."""
