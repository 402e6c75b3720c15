package mysqldb

import "testing"

func TestRelease(t *testing.T) {
	for version, want := range map[string]int{
		"8.0.30": 8_00_30, "8.4.3-log": 8_04_03, "3.3.5-6d81f75": 3_03_05, "10.11.6-MariaDB": 0, "main-6d81f75": 0, "8.0": 0, "": 0,
	} {
		if got := Release(version); got != want {
			t.Errorf("%q is release %d, want %d", version, got, want)
		}
	}
}
