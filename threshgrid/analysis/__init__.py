"""What the tables say: the verdict, the paper's claims, and the figures that show them."""
