// Hosts(names: {"registry.site": "10.0.0.5"}) puts names in /etc/hosts, for a site with no DNS.
// Its lines end in a mark, so undo removes them and leaves all others as they are.
//
//	"Hosts": Native(path: "hosts"),
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"sort"
	"strings"
)

const mark = " # knarr\n"

var hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*$`)

type request struct {
	Action string
	Step   struct{ Names map[string]string }
}

func main() {
	summary, err := run()
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(map[string]string{"summary": summary})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run() (string, error) {
	var call request
	if err := json.NewDecoder(os.Stdin).Decode(&call); err != nil || len(call.Step.Names) == 0 {
		return "", errors.New(`the step needs names, as in Hosts(names: {"registry.site": "10.0.0.5"})`)
	}
	var ours []string
	for name, address := range call.Step.Names {
		if parsed, err := netip.ParseAddr(address); err != nil || parsed.Zone() != "" || !hostName.MatchString(name) {
			return "", fmt.Errorf("%q: %q is not a host name and an IP address", name, address)
		}
		ours = append(ours, address+" "+name+mark)
	}
	sort.Strings(ours)

	// Nothing confines a native module: it is up to the module to stay under the root, and to leave a plan harmless.
	path := filepath.Join("/", os.Getenv("KNARR_ROOT"), "etc/hosts")
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	text := ""
	for _, line := range strings.SplitAfter(string(old), "\n") {
		fields := strings.Fields(line)
		if !strings.HasSuffix(line, mark) || call.Step.Names[fields[1]] == "" {
			text += line
		}
	}
	summary := fmt.Sprintf("%d name(s) out of /etc/hosts", len(ours))
	if call.Action != "undo" {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += strings.Join(ours, "")
		summary = fmt.Sprintf("%d name(s) in /etc/hosts", len(ours))
	}
	if call.Action == "plan" || text == string(old) {
		return summary, nil
	}
	return summary, overwrite(path, text)
}

// In place, since a container mounts this file and SELinux labels it.
func overwrite(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(text); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}
