"""The stages that ship with rgbw-isp."""
