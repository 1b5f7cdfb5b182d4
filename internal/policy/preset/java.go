package preset

import (
	"encoding/xml"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/srtkit/srtkit/internal/base/environ"
	"github.com/srtkit/srtkit/internal/base/lazy"
	"github.com/srtkit/srtkit/internal/base/redact"
)

func grantJava(p project, g *Grant) error {
	dir := p.grantCache(g)
	g.Sockets = true
	// The JVM takes the home from the password file, and keeps its counters in /tmp.
	options := []string{environ.FormatJavaProperty("user.home", dir), "-XX:+PerfDisableSharedMem", "-Daether.connector.http.useSystemProperties=true"}
	if hostRepository := filepath.Join(p.home, ".m2/repository"); p.allowRead(g, hostRepository) {
		options = append(options, environ.FormatJavaProperty("maven.repo.local.tail", hostRepository))
	}
	g.Env = append(g.Env, "JAVA_TOOL_OPTIONS="+strings.Join(options, " "), "GRADLE_USER_HOME="+dir+"/.gradle", "MAVEN_USER_HOME="+dir+"/.m2")

	file := filepath.Join(p.home, ".m2/settings.xml")
	if p.isExplicitlyReadable(file) {
		g.Links = map[string]string{".m2/settings.xml": file}
		return nil
	}
	kept, err := filterMavenSettings(readText(file))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w", file, err)
	}
	g.Files = map[string]string{".m2/settings.xml": kept}
	return nil
}

// An xmlElement is an element of settings.xml, without its attributes, which Maven does not need.
type xmlElement struct {
	XMLName  xml.Name
	Text     string       `xml:",chardata"`
	Children []xmlElement `xml:",any"`
}

// mavenProperty matches the properties that Maven and its core plugins define. Any other may be a secret.
var mavenProperty = lazy.Regexp(`^(maven\.|project\.|aether\.|surefire\.|skip|argLine$|download(Sources|Javadocs)$)`)

// removeHostOnly removes the credentials, the proxies and the local repository below e.
func (e *xmlElement) removeHostOnly() {
	e.XMLName.Space, e.Text = "", strings.TrimSpace(e.Text)
	e.Children = slices.DeleteFunc(e.Children, func(child xmlElement) bool {
		name := child.XMLName.Local
		return slices.Contains([]string{"servers", "proxies", "localRepository"}, name) || !isPassedOn(name, "") ||
			e.XMLName.Local == "properties" && !mavenProperty().MatchString(name)
	})
	for i := range e.Children {
		e.Children[i].removeHostOnly()
	}
}

func filterMavenSettings(text string) (string, error) {
	root := xmlElement{XMLName: xml.Name{Local: "settings"}}
	// The parts that matter are ASCII, whatever encoding the file declares.
	decoder := xml.NewDecoder(strings.NewReader(strings.ToValidUTF8(text, "?")))
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	if err := decoder.Decode(&root); err != nil && err != io.EOF {
		return "", err
	}
	root.removeHostOnly()
	kept, err := xml.MarshalIndent(root, "", " ")
	return redact.CommandOptions(string(kept)), err
}
