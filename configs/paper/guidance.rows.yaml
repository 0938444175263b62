global text only: {renderer.guidance: global}
with local image: {renderer.guidance: local-image}
with local text: {renderer.guidance: local-text}
with both: {renderer.guidance: both}
