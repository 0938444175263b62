"""Knowledge that several families of plugins share: nouns, colours, shapes, directions and orders."""
