nettune_library(nettune_routines FOLDERS .)
