"""Learned and scripted policies. Only this package and the studies that use it import torch."""
