"""What is minimised: a loss and a penalty on centred rows, in one layout of the parameters."""
