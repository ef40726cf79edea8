"""Every input format becomes batches of one `Table`, under one set of column and label rules."""
