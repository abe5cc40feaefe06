"""A triangle rasteriser for colour images, depth images and gel height maps. It needs no GPU and no OpenGL."""
