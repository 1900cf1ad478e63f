"""AMD's targets and products, and their matrix instructions."""
