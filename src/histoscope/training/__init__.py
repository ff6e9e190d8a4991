"""Networks, sampling, augmentation, the training loop and export. Torch is imported only here."""
