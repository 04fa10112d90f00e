"""From graph to graph: folding, fusing, quantizing and planning memory. No pass names an operator."""
