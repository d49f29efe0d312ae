"""What several moves share: the densities that they leave unchanged, and the steps that they take on them."""
