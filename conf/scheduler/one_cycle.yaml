# A cosine rise from a 25th of optimizer.lr, then a cosine fall
name: one_cycle
rise_share: 0.3
