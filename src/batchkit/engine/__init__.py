"""The steps that move calls through providers, the policies that they follow, and the in-process runner."""
