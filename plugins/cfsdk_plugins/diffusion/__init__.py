"""Block-based diffusion: steering a stock diffusers pipeline with a text and a reference for each box."""
