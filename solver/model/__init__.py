"""Problems, and what a family is made of."""
