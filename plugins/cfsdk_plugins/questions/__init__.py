"""Questions about images: their evidence, and the replies to them."""
