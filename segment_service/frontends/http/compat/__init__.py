"""The drop-in routes for Leaf's and TinyID's clients."""
