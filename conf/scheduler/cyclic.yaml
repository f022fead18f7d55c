# Triangles between a floor and optimizer.lr
name: cyclic
period: 0.5 # up to 1 a share of the run, otherwise steps
floor: 0.01 # the lowest rate, as a share of optimizer.lr
