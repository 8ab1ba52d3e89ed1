"""The methods that turn a mosaic into colours, or into a finer mosaic."""
