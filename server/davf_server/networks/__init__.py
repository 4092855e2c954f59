"""The learned method, `gcn`: graph convolutional networks."""
