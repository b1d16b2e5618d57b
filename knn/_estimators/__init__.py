"""scikit-learn's protocol, and what a fit leaves behind."""
