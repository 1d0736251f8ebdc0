"""Networks, model bundles and the ensemble that runs them."""
