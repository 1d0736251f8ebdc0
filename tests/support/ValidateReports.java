import com.pixelmed.dicom.AttributeList;
import com.pixelmed.validate.DicomSRValidator;

/** PixelMed's validator for many files in one run, since loading its rules is the slow part. */
public class ValidateReports {
    public static void main(String[] paths) throws Exception {
        DicomSRValidator validator = new DicomSRValidator();
        for (String path : paths) {
            AttributeList report = new AttributeList();
            report.read(path);
            System.out.println("=== " + path);
            System.out.println(validator.validate(report));
        }
    }
}
