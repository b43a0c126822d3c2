package version

import (
	"runtime/debug"
	"testing"
)

func TestDescribe(t *testing.T) {
	devel := debug.Module{Path: module, Version: "(devel)"}
	for want, info := range map[string]debug.BuildInfo{
		"v1.2.3": {Main: debug.Module{Path: module, Version: "v1.2.3"}},
		"v0.4.0": {Main: debug.Module{Path: "app", Version: "v9.0.0"}, Deps: []*debug.Module{{Path: module, Version: "v0.4.0"}}},
		"devel":  {Main: devel},
		"0123456789ab+dirty": {Main: devel, Settings: []debug.BuildSetting{
			{Key: "vcs.revision", Value: "0123456789abcdef"}, {Key: "vcs.modified", Value: "true"},
		}},
	} {
		if got := describe(&info); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
