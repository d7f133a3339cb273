"""The words that the records, the tables and the plots share."""

FUSED = "fused"
PLAIN = "plain"
PYTORCH_TREE_LSTM = "pytorch-tree-lstm"
TUTORIAL = "tutorial"
LEVEL_LOOP = "level loop"
LSTM = "nn.LSTM"
PEERS = (PYTORCH_TREE_LSTM, TUTORIAL, LEVEL_LOOP)

TRAINING = "training"
INFERENCE = "inference"
MODES = (TRAINING, INFERENCE)
