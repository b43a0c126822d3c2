module github.com/onesided/onesided/examples/empi

go 1.26.0

require (
	github.com/emer/empi v1.0.22
	github.com/onesided/onesided v0.0.0
)

require golang.org/x/sys v0.50.0 // indirect

replace github.com/onesided/onesided => ../..
