"""DiCap: counterfactuals from a diffusion model that a classifier guides."""
