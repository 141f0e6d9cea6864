"""How Compose and collate read what they are given: which item is the image, and how a batch is built of containers.

Nothing here runs a transform. It uses `sources`.
"""
