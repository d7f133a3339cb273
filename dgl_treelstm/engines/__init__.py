"""Two ways to run a cell over a forest, both driven by `dgl.prop_nodes_topo`."""
