store: results/store
output: results
studies: {}
