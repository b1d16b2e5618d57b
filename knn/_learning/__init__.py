"""What is learned from y: each column's information, and the maps of NCA and LMNN."""
