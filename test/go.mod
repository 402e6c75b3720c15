module braid/test

go 1.26

require braid v0.0.0

replace braid => ../
