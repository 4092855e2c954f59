"""The learned method: a graph convolutional network."""
