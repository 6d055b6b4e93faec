"""From reagents to genes: the model that `fit`, `contrast` and `plates` share."""
