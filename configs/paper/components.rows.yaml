everything:
contrastive loss: {loss: contrastive}
sigmoid loss: {loss: sigmoid}
# The stock pipeline draws from the global text. Stitching stays.
no block diffusion: {renderer.renderers.block-diffusion.guidance: global}
