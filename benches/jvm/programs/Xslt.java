import java.io.StringReader;
import java.io.StringWriter;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.transform.Templates;
import javax.xml.transform.TransformerException;
import javax.xml.transform.TransformerFactory;
import javax.xml.transform.stream.StreamResult;
import javax.xml.transform.stream.StreamSource;

/** Parses a document, sorts it and renders it as HTML. */
final class Xslt implements Work {
    private static final String STYLE = """
            <x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">
              <x:template match="/orders"><html><table>
                <x:for-each select="order"><x:sort select="total" data-type="number"/>
                  <tr id="{@id}"><td><x:value-of select="name"/></td><td><x:value-of select="total * 2"/></td></tr>
                </x:for-each>
              </table></html></x:template>
            </x:stylesheet>""";

    private final Templates templates =
            TransformerFactory.newInstance().newTemplates(new StreamSource(new StringReader(STYLE)));
    private final String document = IntStream.range(0, 1000)
            .mapToObj(i -> "<order id='%d'><name>customer %x</name><total>%d</total></order>".formatted(i, i, i * 7919 % 1000))
            .collect(Collectors.joining("\n", "<orders>", "</orders>"));

    Xslt() throws TransformerException {}

    @Override
    public long run() throws TransformerException {
        var page = new StringWriter();
        templates.newTransformer().transform(new StreamSource(new StringReader(document)), new StreamResult(page));
        return page.toString().hashCode();
    }
}
