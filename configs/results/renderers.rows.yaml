stitched: {renderer: stitch}
retouched: {renderer: retouch}
both: {renderer.renderers: [stitch, retouch]}
