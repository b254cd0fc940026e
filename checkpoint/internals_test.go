package checkpoint

// LoadBytes spares the external tests a file for each of their many loads.
var LoadBytes = loadBytes
